import pandas as pd
import pytest

from fmog_cli.spec.roles import Roles
from fmog_cli.tables.file_types import frame_chunk
from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.prepare import prepare
from fmog_cli.tables.reading import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read text or bytes as the file t.csv."""
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content, **settings):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableFormat(**settings))

    return read


@pytest.fixture(scope="session")
def prepared():
    """Prepare a table or a frame under some roles."""

    def prepared(table, **roles):
        return prepare(frame_chunk(table, "t") if isinstance(table, pd.DataFrame) else table, Roles(**roles))

    return prepared
