"""The ways by which one table can reach a fit."""

import io

from xlsxwriter import Workbook

from bnfit.learning import online
from bnfit.learning.data import dataset
from bnfit.records.sources.csv import chunks, reader


def in_small_batches(monkeypatch, cells=100):
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 2 * cells)
    monkeypatch.setattr(reader, "BATCH_CELLS", cells)
    monkeypatch.setattr(reader, "_SMALL_BYTES", 0)
    monkeypatch.setattr(dataset, "GROUP_CELLS", cells)
    monkeypatch.setattr(online, "_STEP_CELLS", cells)


def workbook(rows):
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return content.getvalue()


def routes(frame, folder, cuts):
    """Each route's name and data. Those in parts are cut at these rows."""
    import dask.dataframe

    parts = [frame[start:stop] for start, stop in zip([0, *cuts], [*cuts, None], strict=True)]
    files = [folder / f"part {number}.tsv" for number in range(len(parts))]
    for part, file in zip(parts, files, strict=True):
        part.write_csv(file, separator="\t")
    frame.write_csv(folder / "all.csv")
    (folder / "all.xlsx").write_bytes(workbook([frame.columns, *frame.rows()]))
    return {
        "csv": folder / "all.csv",
        "files": files,
        "workbook": folder / "all.xlsx",
        "pandas": frame.to_pandas(),
        "polars": frame,
        "batches": parts,
        "dask": dask.dataframe.from_pandas(frame.to_pandas(), npartitions=len(parts)),
    }
