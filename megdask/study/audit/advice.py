"""What to do about the columns that go with a target."""

import json
from collections.abc import Iterator, Mapping

_INSEPARABLE = 0.995


def confounds_advice(target: str, strengths: Mapping[str, float]) -> Iterator[str]:
    """A column that goes wholly with the target would take all of it along, and so is not suggested."""
    if names := [name for name, strength in strengths.items() if strength < _INSEPARABLE]:
        key = f"confounds: {json.dumps(names, ensure_ascii=False)}"
        yield f"To tell {target!r} from such columns, an analysis can regress them out with '{key}'."
