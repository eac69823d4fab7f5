import pytest

from fmog_cli.tables.format import TableFormat
from fmog_cli.tables.reading import read_table


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Read text or bytes as the file t.csv."""
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content, **settings):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableFormat(**settings))

    return read
