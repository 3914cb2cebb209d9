"""What a reader would see of a figure's text."""

from itertools import combinations

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text


def drawn_texts(figure):
    """Each text that is really drawn, with its box in pixels."""
    renderer, found = FigureCanvasAgg(figure).get_renderer(), {}
    figure.draw(renderer)
    draw, figure.stale = Text.draw, True

    def note(text, renderer):
        if text.get_visible() and text.get_text().strip():
            found[text] = Text.get_window_extent(text, renderer)
        draw(text, renderer)

    Text.draw = note
    try:
        figure.draw(renderer)
    finally:
        Text.draw = draw
    return found


def assert_legible(figure):
    texts = drawn_texts(figure)
    assert texts
    for text, box in texts.items():
        inside = figure.bbox.padded(1)
        assert inside.contains(*box.min) and inside.contains(*box.max), f"{text.get_text()!r} is clipped"
    for (one, box), (other, other_box) in combinations(texts.items(), 2):
        assert not box.padded(-1).overlaps(other_box.padded(-1)), f"{one} overlaps {other}"
