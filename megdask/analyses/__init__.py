"""Each kind of analysis is a folder whose `planning.plan` turns a spec and a study into a plan."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from megdask.plan.stages import Plan
from megdask.study.store import Study


def plan_analysis(spec: Any, study: Study, results: Mapping[str, xr.Dataset] | None = None) -> Plan:
    """Check an analysis against a study without reading its recordings, and lay out the work.

    `results` has the other analyses that the spec `needs`.
    """
    # Each kind loads its own kernels and libraries, which the others need not wait for.
    match spec.kind:
        case "decode":
            from megdask.analyses.decode import planning as decode

            return decode.plan(spec, study)
        case "encode":
            from megdask.analyses.encode import planning as encode

            return encode.plan(spec, study)
        case "rsa":
            from megdask.analyses.rsa import planning as rsa

            return rsa.plan(spec, study)
        case "sequence":
            from megdask.analyses.sequence import planning as sequence

            return sequence.plan(spec, study)
        case "contrast":
            from megdask.analyses.contrast import planning as contrast

            return contrast.plan(spec, study, results or {})
    raise NotImplementedError(spec.kind)
