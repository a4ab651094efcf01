import js from "@eslint/js";
import globals from "globals";

const CONSOLE = "proxy/console/web/**";

export default [
  js.configs.recommended,
  {
    rules: {
      "eqeqeq": "error",
      "max-len": ["error", { code: 110 }],
      "no-implied-eval": "error",
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  { files: [CONSOLE], languageOptions: { globals: globals.browser } },
  { ignores: [CONSOLE], languageOptions: { globals: globals.node } },
  { files: ["**/*.js"], ignores: [CONSOLE], languageOptions: { sourceType: "commonjs" } },
];
