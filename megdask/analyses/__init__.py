"""Each kind of analysis is a folder whose `planning.plan` turns a spec and a study into a plan."""

from importlib import import_module

from megdask.plan.stages import Plan
from megdask.spec.analysis import AnalysisSpec
from megdask.study.store import Study


def plan_analysis(spec: AnalysisSpec, study: Study) -> Plan:
    """Check an analysis against a study without reading its recordings, and lay out the work."""
    return import_module(f"megdask.analyses.{spec.kind}.planning").plan(spec, study)
