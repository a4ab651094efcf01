# Reads `lcnproxy --help` and then the man page's template, and prints the template with the help as roff in
# place of @HELP@. In the help a heading ends in a colon, and a term is indented by two spaces.

function add(line) { help = help line "\n" }

NR != FNR { if ($0 == "@HELP@") printf "%s", help; else print; next }

{ gsub(/-/, "\\-"); gsub(/'/, "\\(aq") }
/^[A-Z][a-z]*:$/ { section = toupper(substr($0, 1, length($0) - 1)); add(".SH " section); next }
section == "" || NF == 0 { next }
section == "EXAMPLE" { sub(/^ +/, ""); add(".EX\n" $0 "\n.EE"); next }
/^  [^ ]/ { term = $1; $1 = ""; add(".TP\n\\fB" term "\\fI" $0 "\\fR"); next }
{ sub(/^ +/, ""); add($0) }
