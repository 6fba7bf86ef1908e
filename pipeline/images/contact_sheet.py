"""Many small pictures in labelled rows."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from desnow.model.planes import rounded
from desnow.pipeline.files import appearing_whole
from desnow.pipeline.images.writing import image_format
from desnow.pipeline.pictures import Picture

CELL_PX = (640, 480)
LABEL_PX = 28


def sheet_row(label: str, pictures: Sequence[Picture]) -> Image.Image:
    cells = [ImageOps.contain(Image.fromarray(rounded(each.as_rgb().interleaved)), CELL_PX) for each in pictures]
    row = Image.new("RGB", (len(cells) * CELL_PX[0], LABEL_PX + cells[0].height))
    ImageDraw.Draw(row).text((6, 4), label, font=ImageFont.load_default(18))
    for place, cell in enumerate(cells):
        row.paste(cell, (place * CELL_PX[0], LABEL_PX))
    return row


def write_sheet(rows: Sequence[Image.Image], path: Path, overwrite: bool) -> None:
    sheet, top = Image.new("RGB", (rows[0].width, sum(row.height for row in rows))), 0
    for row in rows:
        sheet.paste(row, (0, top))
        top += row.height
    with appearing_whole(path, overwrite) as partial:
        sheet.save(partial, image_format(path))
