"""Adding files to a site's table, keeping its comments and its form."""

from collections.abc import Sequence

import msgspec
import tomlkit
from tomlkit.items import AoT

from sdkpack.catalog.tables import FORMAT, KEY_FIELDS, File


def with_files(text: str, files: Sequence[File], spelling: str) -> str:
    """`text` is a valid table, or empty. A row for the same file is updated in place."""
    document = tomlkit.parse(text or f"format = {FORMAT}\n")
    if spelling and not text:
        document["spelling"] = spelling
    if "files" not in document:
        document["files"] = tomlkit.aot()
    rows = document["files"]
    keys = [tuple(str(row.get(name, "")).lower() for name in KEY_FIELDS) for row in rows]
    for file in files:
        fields = msgspec.to_builtins(file)
        if file.key in keys:
            row = rows[keys.index(file.key)]
            for name in row.keys() - fields.keys():
                del row[name]
        else:
            row = tomlkit.table() if isinstance(rows, AoT) else tomlkit.inline_table()
        row.update({name: value for name, value in fields.items() if row.get(name) != value})
        if file.key not in keys:
            rows.append(row)
    return tomlkit.dumps(document)
