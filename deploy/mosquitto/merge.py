"""Upgrade an installed Mosquitto file and keep the user's edits: merge.py BASE SHIPPED INSTALLED

BASE is the file as it was last shipped. The merged file is written to standard output.
"""

import sys
from pathlib import Path

Sections = dict[str, list[str]]


def split_sections(text: str) -> Sections:
    """Group stripped lines under the preceding `user` line. A .conf file has one section, ""."""
    lines: list[str] = []
    sections = {"": lines}
    for line in map(str.strip, text.splitlines()):
        if line.startswith("user "):
            lines = sections.setdefault(line, [])
        else:
            lines.append(line)
    return sections


def get_setting_key(line: str) -> str:
    """Return what identifies a setting: the whole line for an ACL rule, else the option's name."""
    return line if line.startswith(("topic ", "#")) else line.partition(" ")[0]


def merge_section(base: list[str], shipped: list[str], installed: list[str]) -> list[str]:
    """Apply the changes from `base` to `shipped`, except to settings that the user changed."""
    merged = [line for line in installed if line in shipped or line not in base]
    deleted = [line for line in base if line not in installed]
    user_keys = {get_setting_key(line) for line in merged + deleted}
    added = [line for line in shipped if line not in base]
    # A section ends with the comment on the next one, so insert after its last setting.
    index = len(merged)
    while index and merged[index - 1][:1] in ("", "#"):
        index -= 1
    merged[index:index] = [line for line in added if get_setting_key(line) not in user_keys]
    return merged


def merge_file(base_text: str, shipped_text: str, installed_text: str) -> str:
    """Return `installed_text` with the shipped changes applied. The user's edits take priority."""
    if installed_text == base_text:
        return shipped_text
    if shipped_text == base_text:
        return installed_text
    base, shipped, installed = map(split_sections, (base_text, shipped_text, installed_text))
    lines = []
    for header in [*installed, *(header for header in shipped if header not in base | installed)]:
        if header:
            lines.append(header)
        lines += merge_section(*(each.get(header, []) for each in (base, shipped, installed)))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    sys.stdout.write(merge_file(*(Path(name).read_text("utf-8") for name in sys.argv[1:])))
