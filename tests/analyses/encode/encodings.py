"""Encodings, run without a store."""

from megdask.analyses import plan_analysis
from megdask.spec.encode import EncodeSpec
from tests.in_memory import evaluate


def encoding_plan(study, **keys):
    return plan_analysis(EncodeSpec.parse(keys), study)


def encoded(study, **keys):
    return evaluate(encoding_plan(study, **keys))


def design_of(plan):
    return plan.stages[0].compute.compute.func.encodings[0].problem.design
