"""What the simulated sentences hold. A solver's time depends on it, so it stays as the targets were set."""

from megdask.study.simulation.design import default_effects, stimulus_table


def full_effects(design):
    """The default effects at the strength that few sensors get."""
    return default_effects(stimulus_table(design), sensors=1)
