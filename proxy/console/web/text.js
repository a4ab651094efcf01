// Bytes as text, and numbers and times as people read them.
//
// A key's name may hold any bytes. One that is not UTF-8 is kept as a string in which each byte above 127 is
// a lone surrogate from U+DC80 on, so that it can be shown, and sent back exactly.

const strict = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const ESCAPED_BYTES = 0xdc00;
// Controls, direction marks and other characters that hide or reorder text. Joiners belong to some scripts.
const HIDDEN = /(?![\u200c\u200d])[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu;

/** @param {Uint8Array} bytes */
export function decode(bytes) {
  try {
    return strict.decode(bytes);
  } catch {
    return Array.from(bytes, (byte) => String.fromCharCode(byte < 128 ? byte : ESCAPED_BYTES + byte)).join(
      "",
    );
  }
}

/** @param {string} hex */
export function decodeHex(hex) {
  return decode(Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16)));
}

/** @param {string} character */
function spell(character) {
  const bytes = /\p{Cs}/u.test(character)
    ? [character.charCodeAt(0) & 0xff]
    : new TextEncoder().encode(character);
  return Array.from(bytes, (byte) => `\\x${byte.toString(16).padStart(2, "0")}`).join("");
}

/**
 * Spells hidden characters as \xNN, as the proxy's log does.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(HIDDEN, spell);
}

/**
 * The word as redis-cli and the settings file read it.
 * @param {string | number} word
 */
export function quote(word) {
  const text = String(word);
  return /^[!$-&(-[\]-~]+$/.test(text) ? text : `"${printable(text.replace(/["\\]/g, "\\$&"))}"`;
}

/** @param {(string | number)[]} words */
export function lineOf(words) {
  return words.map(quote).join(" ");
}

/** @param {number | string} number */
export function count(number) {
  return Math.round(Number(number)).toLocaleString("en-US");
}

/**
 * As "1 key" or "2,000 keys".
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** @param {number} bytes */
export function size(bytes) {
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${(bytes / 1024 ** unit).toFixed(unit ? 1 : 0)} ${["B", "KB", "MB", "GB", "TB"][unit]}`;
}

/** @param {number} ms */
export function duration(ms) {
  /** @type {[string, number][]} */
  const units = [
    ["day", 86400e3],
    ["hour", 3600e3],
    ["minute", 60e3],
    ["second", 1e3],
  ];
  const unit = units.find(([, length]) => ms >= 2 * length || (ms >= length && ms % length === 0));
  return unit ? counted(Math.round(ms / unit[1]), unit[0]) : `${count(ms)} ms`;
}

/**
 * As "3 minutes ago" or "in 2 days".
 * @param {number} unixMs
 */
export function fromNow(unixMs) {
  const ahead = unixMs - Date.now();
  if (Math.abs(ahead) < 2000) return "now";
  return ahead > 0 ? `in ${duration(ahead)}` : `${duration(-ahead)} ago`;
}

/** @param {number} unixMs */
export function date(unixMs) {
  return new Date(unixMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
}

/**
 * The first word of a line that the proxy has quoted, such as a rule's pattern.
 * @param {string} line
 */
export function firstWord(line) {
  const quoted = /^"((?:[^"\\]|\\.)*)"/.exec(line)?.[1];
  if (quoted === undefined) return line.split(" ")[0];
  return decode(
    Uint8Array.from(quoted.matchAll(/\\x(..)|\\?(.)/g), ([, hex, character]) =>
      hex ? parseInt(hex, 16) : character.charCodeAt(0),
    ),
  );
}
