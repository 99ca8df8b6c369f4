"""Drawing one synthetic street scene."""

from colorsys import hsv_to_rgb
from random import Random

import numpy as np
from PIL import Image, ImageDraw

from .figures import FIGURES, Figure
from .listing import Box

Colour = tuple[int, int, int]

CLASSES = tuple(FIGURES)
WIDTH, HEIGHT = 480, 320
CAMERA_HEIGHT = 4.5  # metres: on the ground, a metre spans (row - horizon) / CAMERA_HEIGHT pixels
SHORTEST_FIGURE = 8  # pixels
LEAST_VISIBLE = 0.35  # a figure that shows less of itself is marked as ignored
GRAIN = 6  # grey levels


def draw_scene(random: Random) -> tuple[Image.Image, list[Box]]:
    picture = Image.new("RGB", (WIDTH, HEIGHT), _colour(random, (0.5, 0.68), (0.05, 0.5), (0.6, 1)))
    canvas = ImageDraw.Draw(picture)
    horizon, vanishing = random.randint(90, 150), random.uniform(0.25, 0.75) * WIDTH
    _draw_skyline(canvas, random, horizon)
    _draw_road(canvas, random, horizon, vanishing)
    _draw_roadside(canvas, random, horizon, vanishing)
    boxes = _draw_traffic(picture, random, horizon, vanishing)
    grain = np.frombuffer(random.randbytes(HEIGHT * WIDTH), np.uint8).reshape(HEIGHT, WIDTH)
    return Image.blend(picture, Image.fromarray(grain).convert("RGB"), GRAIN / 128), boxes


def _colour(
    random: Random,
    hue: tuple[float, float] = (0, 1),
    saturation: tuple[float, float] = (0, 0.9),
    value: tuple[float, float] = (0.3, 1),
) -> Colour:
    red, green, blue = hsv_to_rgb(random.uniform(*hue), random.uniform(*saturation), random.uniform(*value))
    return int(255 * red), int(255 * green), int(255 * blue)


def _draw_skyline(canvas: ImageDraw.ImageDraw, random: Random, horizon: int) -> None:
    for _ in range(random.randint(8, 16)):
        left, width = random.randint(-30, WIDTH), random.randint(25, 80)
        top, pitch = horizon - random.randint(15, horizon), random.randint(9, 16)
        canvas.rectangle((left, top, left + width, horizon), _colour(random, saturation=(0, 0.4)))
        glass = _colour(random, (0.1, 0.65), (0.1, 0.5), (0.15, 0.9))
        for x in range(left + 3, left + width - pitch // 2, pitch):
            for y in range(top + 4, horizon - pitch // 2, pitch):
                canvas.rectangle((x, y, x + pitch // 2, y + pitch // 2), glass)


def _draw_road(canvas: ImageDraw.ImageDraw, random: Random, horizon: int, vanishing: float) -> None:
    def strip(left: float, right: float, near: float, far: float, colour: Colour) -> None:
        """Between two offsets in metres, and two fractions of the way from the horizon to the bottom edge."""
        corners = [(left, near), (right, near), (right, far), (left, far)]
        rows = [(offset, way * (HEIGHT - horizon)) for offset, way in corners]
        canvas.polygon([(vanishing + offset * row / CAMERA_HEIGHT, horizon + row) for offset, row in rows], colour)

    canvas.rectangle((0, horizon, WIDTH, HEIGHT), _colour(random, (0.08, 0.35), (0.2, 0.55), (0.35, 0.65)))
    strip(-14, 14, 1, 0, _colour(random, saturation=(0, 0.12), value=(0.55, 0.75)))
    strip(-11, 11, 1, 0, _colour(random, saturation=(0, 0.1), value=(0.25, 0.5)))
    phase = random.random()
    for lane in (-5.5, 0, 5.5):
        for distance in np.arange(0.5 + phase / 2, 9, 0.6):
            strip(lane - 0.1, lane + 0.1, 1 / distance, 1 / (distance + 0.3), (225, 225, 215))


def _draw_roadside(canvas: ImageDraw.ImageDraw, random: Random, horizon: int, vanishing: float) -> None:
    """Trees, and signs in the colours of the traffic, so that colour alone finds nothing."""
    for metre in sorted(random.uniform(2, 16) for _ in range(random.randint(8, 18))):
        x, ground = vanishing + random.choice((-1, 1)) * random.uniform(13, 35) * metre, horizon + metre * CAMERA_HEIGHT
        top, radius = ground - random.uniform(2, 5) * metre, random.uniform(0.8, 1.8) * metre
        canvas.rectangle((x - 0.15 * metre, top, x + 0.15 * metre, ground), (80, 62, 45))
        if random.random() < 0.3:
            canvas.rectangle((x - radius, top - radius, x + radius, top), _colour(random))
            continue
        for _ in range(4):
            centre = x + random.uniform(-0.6, 0.6) * radius, top - random.random() * radius
            canvas.circle(centre, radius, _colour(random, (0.2, 0.4), (0.5, 0.8), (0.25, 0.6)))


def _draw_traffic(picture: Image.Image, random: Random, horizon: int, vanishing: float) -> list[Box]:
    """Far figures first, so that near ones hide them. A box covers its whole figure, within the frame."""
    owners = Image.new("L", picture.size)  # which figure shows at each pixel
    names = random.choices(CLASSES, [figure.frequency for figure in FIGURES.values()], k=random.randint(3, 12))
    depths = sorted(0.1 + 0.9 * random.random() ** 1.5 for _ in names)
    drawn = []
    for number, (name, depth) in enumerate(zip(names, depths), 1):
        figure, below_horizon = FIGURES[name], depth * (HEIGHT - horizon)
        metre = below_horizon / CAMERA_HEIGHT
        scale = max(min(metre * random.uniform(0.85, 1.15), WIDTH / 2 / figure.width), SHORTEST_FIGURE / figure.height)
        sprite = _sprite(figure, round(figure.width * scale), round(figure.height * scale), random)
        centre = random.uniform(max(0, vanishing - 13 * metre), min(WIDTH, vanishing + 13 * metre))
        left, top = round(centre - sprite.width / 2), round(horizon + below_horizon) - sprite.height
        solid = sprite.getchannel("A").point([0] * 128 + [255] * 128)
        picture.paste(sprite, (left, top), sprite)
        owners.paste(number, (left, top), solid)
        corners = max(left, 0), max(top, 0), min(left + sprite.width, WIDTH), top + sprite.height
        drawn.append((name, corners, solid.histogram()[255]))
    return [
        Box(name, corners, ignored=seen < LEAST_VISIBLE * whole)
        for (name, corners, whole), seen in zip(drawn, owners.histogram()[1:])
        if seen
    ]


def _sprite(figure: Figure, width: int, height: int, random: Random) -> Image.Image:
    paints = {
        "body": _colour(random),
        "trim": _colour(random),
        "glass": _colour(random, (0.5, 0.62), (0.2, 0.5), (0.15, 0.5)),
        "skin": _colour(random, (0.05, 0.1), (0.3, 0.6), (0.35, 0.95)),
        "tyre": (22, 22, 25),
        "metal": (175, 175, 180),
        "lamp": (255, 235, 160),
    }
    sprite = Image.new("RGBA", (2 * width, 2 * height))  # drawn at twice the size, for smooth edges
    canvas = ImageDraw.Draw(sprite)
    for kind, paint, points in figure.shapes:
        pixels = [(x * sprite.width, y * sprite.height) for x, y in zip(points[::2], points[1::2])]
        getattr(canvas, kind)(pixels, paints[paint])
    sprite = sprite.reduce(2)
    return sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else sprite
