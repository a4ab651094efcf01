"""Reading LCN PLAN."""

from support import as_dict


def plan(client, *rules):
    """Its rows, with text in place of bytes."""
    words = [word for rule in rules for word in ("RULE", rule)]
    return [{**row, "rule": row["rule"].decode(), "kept": as_dict(row["kept"]),
             **{name: [text.decode() for text in row[name]] for name in ("sample", "notes")}}
            for row in map(as_dict, client("LCN", "PLAN", *words))]
