"""What the source and the file make of one sample: in words, and drawn on its picture."""

import base64
import io
from collections.abc import Iterator, Mapping

import numpy as np

from armnnc.accuracy.account import Account, Pairs, Subject
from armnnc.accuracy.objects import are_corners, from_centres
from armnnc.accuracy.readings import CONFIDENT, Scores, Signal, View
from armnnc.accuracy.results import WorstSample
from armnnc.accuracy.structure import channel_axis
from armnnc.network.tensor import Array

_SIDE, _MOST_BOXES = 256, 100
_BOX_COLOUR = (0, 230, 90)


def _cells(shares: Array) -> Array:
    """Of a grid, as shares of the picture."""
    grid = shares.max(channel_axis(shares.shape))[0]
    corners = np.argwhere(grid >= CONFIDENT)[:, ::-1]
    return np.asarray(np.hstack([corners, corners + 1]) / (2 * grid.shape[::-1]))


def _boxes_of(shares: Array, account: Account, arrays: Mapping[Subject, Array]) -> Array | None:
    """For a detector's raw scores: the cells of their grid, or the four numbers that some part has for each anchor."""
    if shares.ndim == 4:
        return _cells(shares)
    anchors = max(shares.shape)
    is_confident = np.moveaxis(shares, shares.shape.index(anchors), 0).reshape(anchors, -1).max(1) >= CONFIDENT
    for subject, array in arrays.items():
        has_scores = any(isinstance(each, Scores) for each in account.readings[subject])
        signals = [each for each in account.readings[subject] if isinstance(each, Signal)]
        if anchors in array.shape and signals and array.size >= (4 + has_scores) * anchors:
            rows = np.moveaxis(array, array.shape.index(anchors), 0).reshape(anchors, -1)
            if has_scores or rows.shape[1] == 4:
                boxes = rows[:, :4]
                return np.asarray((boxes if are_corners(boxes) else from_centres(boxes))[is_confident])
    return None


def _views(account: Account, arrays: Mapping[Subject, Array]) -> Iterator[View]:
    """After a choice, its result says all."""
    for subject in [each for each in arrays if each.own_picks] or arrays:
        for reading in account.readings[subject]:
            view = reading.view(arrays[subject])
            if isinstance(reading, Scores):
                view = view._replace(boxes=_boxes_of(reading.shares(arrays[subject]), account, arrays))
            yield view


def _drawn(pixels: Array, views: list[View], *, rows_first: bool) -> str:
    from PIL import Image, ImageDraw

    height, width, _ = pixels.shape
    levels = np.nan_to_num(255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1))
    size = np.maximum(np.array([width, height]) * _SIDE // max(width, height), 1)
    picture = Image.fromarray(np.broadcast_to(levels, (height, width, 3)).astype(np.uint8)).resize(size.tolist())
    for view in views:
        if view.classes is not None:
            # Steps that share no factor with 256 give each class a colour of its own, and the background none.
            colours = Image.fromarray((view.classes[..., None] * [101, 211, 59]).astype(np.uint8))
            picture = Image.blend(picture, colours.resize(picture.size, Image.Resampling.NEAREST), 0.5)
        if view.boxes is not None and len(boxes := np.nan_to_num(view.boxes[:_MOST_BOXES])):
            corners = boxes.reshape(-1, 2, 2)[..., :: -1 if rows_first else 1]
            corners = corners * size / (1 if boxes.max() <= 2 else [width, height])
            for box in np.sort(corners, 1).clip(-1, size).reshape(-1, 4).tolist():
                ImageDraw.Draw(picture).rectangle(box, outline=_BOX_COLOUR, width=2)
    picture.save(stream := io.BytesIO(), "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(stream.getvalue()).decode()}"


def described(account: Account, sample: Pairs, name: str, pixels: Array | None, *, rows_first: bool) -> WorstSample:
    """`pixels` are [height, width, colours], at any scale. A box that has its `rows_first` is [top, left, ...]."""
    sides = [list(_views(account, {each: pair[side] for each, pair in sample.arrays.items()})) for side in (1, 0)]
    source, file = ("; ".join(dict.fromkeys(view.text for view in views if view.text)) for views in sides)
    pictures = [] if pixels is None else [_drawn(pixels, views, rows_first=rows_first) for views in sides]
    return WorstSample(name, sample.snr_db, source, file, pictures)
