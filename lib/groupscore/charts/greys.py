"""Greys that stay readable under a dark matplotlib style."""


def grey(lightness: float) -> str:
    """From 0, as strong as the text, to 1, the paper."""
    from matplotlib import rcParams
    from matplotlib.colors import to_rgb

    has_light_text = sum(to_rgb(rcParams["text.color"])) > 1.5
    return f"{1 - lightness if has_light_text else lightness:g}"
