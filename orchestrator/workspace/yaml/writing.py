"""The one writer of YAML."""

import yaml


class _Dumper(yaml.SafeDumper):
    """Repeats a value, where PyYAML would give it an anchor."""

    def ignore_aliases(self, data: object) -> bool:
        return True


def _text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """Text that starts like a number is quoted, or it would be read as a mistyped one."""
    is_plain = text.lstrip("-+_")[:1].isalpha()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _text)


def yaml_text(document: object) -> str:
    """Keys keep their order, and a map of plain values takes one line."""
    return yaml.dump(
        document,
        Dumper=_Dumper,
        default_flow_style=None,
        sort_keys=False,
        allow_unicode=True,
        width=1000,
    )
