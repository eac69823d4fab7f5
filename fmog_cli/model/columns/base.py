"""What every type of column does."""

from typing import ClassVar, Protocol, Self

from fmog_cli.arrays import Mask, Matrix, Vector
from fmog_cli.model.cells import Cells


class ColumnType(Protocol):
    """A column is a function of latent coordinates of its own, so it keeps their independences.

    Values are (n_rows,), with NaN at blanks. They are numbers, or positions among the `categories`.
    """

    word: ClassVar[str]  # as a config spells the type

    @property
    def categories(self) -> tuple[str, ...]:
        """Empty for a column of numbers."""

    def fitted(self, values: Vector) -> Self:
        """With whatever it takes from the training rows."""

    def coordinates(self, name: str) -> tuple[str, ...]:
        """The names of the latent coordinates of the column `name`."""

    def is_possible(self, values: Vector) -> Mask:
        """Whether a draw could have each value."""

    def encode(self, values: Vector) -> Cells:
        """Where the coordinates lie. A number that no draw could be has a place too, and a word has none."""

    def share(self, values: Vector, n_rows: int) -> Vector:
        """The part of that place's probability that each value gets.

        It is 1 within the column's range. Beyond it, or for a new word, it is half a training row's part.
        """

    def decode(self, latent: Matrix) -> Vector:
        """The value that each row of coordinates gives."""

    def terms(self, name: str) -> tuple[str, ...]:
        """The names of the regressors that the column gives, as a covariate or a parent."""

    def design(self, values: Vector) -> Matrix:
        """Those regressors, (n_rows, n_terms)."""
