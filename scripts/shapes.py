"""Box-drawing and block characters as geometry, as terminals draw them: a font's would leave seams between cells."""

from PIL import Image, ImageDraw

_OVERSAMPLING = 4
_ARMS = {"─": "lr", "│": "ud", "┌": "rd", "┐": "ld", "└": "ru", "┘": "lu", "├": "udr", "┤": "udl", "┬": "lrd"}
_ARMS |= {"┴": "lru", "┼": "lrud"}
_HEAVY_ARMS = {"━": "lr", "┃": "ud", "┏": "rd", "┓": "ld", "┗": "ru", "┛": "lu", "╸": "l", "╺": "r"}
_OVERLAID = {"┿": "│━"}
_ARCS = {"╭": "rd", "╮": "ld", "╰": "ru", "╯": "lu"}
_BLOCKS = {"▀": (0, 0, 8, 4), "▐": (4, 0, 8, 8), "▔": (0, 0, 8, 1), "▕": (7, 0, 8, 8)}
"""Left, top, right and bottom, in eighths of a cell."""
_BLOCKS |= {block: (0, 7 - n, 8, 8) for n, block in enumerate("▁▂▃▄▅▆▇█")}
_BLOCKS |= {block: (0, 0, n + 1, 8) for n, block in enumerate("▏▎▍▌▋▊▉")}


def shape(character: str, width: int, height: int) -> Image.Image | None:
    """Return the mask of one cell, or None if the character is left to a font."""
    thin = max(1, round(width / 8))
    if character in _ARCS:
        return _arc(_ARCS[character], width, height, thin)
    mask = Image.new("L", (width, height))
    if character in _OVERLAID:
        for part in _OVERLAID[character]:
            mask.paste(255, mask=shape(part, width, height))
    elif character in _BLOCKS:
        left, top, right, bottom = _BLOCKS[character]
        mask.paste(255, (left * width // 8, top * height // 8, right * width // 8, bottom * height // 8))
    elif arms := _ARMS.get(character) or _HEAVY_ARMS.get(character):
        weight = thin if character in _ARMS else 2 * thin
        x, y = (width - weight) // 2, (height - weight) // 2
        mask.paste(255, (0 if "l" in arms else x, y, width if "r" in arms else x + weight, y + weight))
        mask.paste(255, (x, 0 if "u" in arms else y, x + weight, height if "d" in arms else y + weight))
    else:
        return None
    return mask


def _arc(arms: str, width: int, height: int, weight: int) -> Image.Image:
    """One corner of a rounded rectangle whose other corners lie outside the cell."""
    x, y = (width - weight) // 2, (height - weight) // 2
    left, right = (x, 3 * width) if "r" in arms else (-2 * width, x + weight)
    top, bottom = (y, 3 * height) if "d" in arms else (-2 * height, y + weight)
    scale = _OVERSAMPLING
    mask = Image.new("L", (width * scale, height * scale))
    box = (left * scale, top * scale, right * scale - 1, bottom * scale - 1)
    ImageDraw.Draw(mask).rounded_rectangle(box, width * scale // 2, outline=255, width=weight * scale)
    return mask.reduce(scale)
