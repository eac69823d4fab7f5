"""The log-likelihood of a batch of rows, and its gradient in the mixture and the transforms."""

from dataclasses import dataclass

from fmog_cli.arrays import Matrix
from fmog_cli.inference.tree import engine as tree
from fmog_cli.model.mixture import Mixture
from fmog_cli.objective.encoding import Encoded, Encoder


@dataclass(frozen=True)
class Likelihood:
    encoder: Encoder
    threads: int = 1

    def evaluate(self, mixture: Mixture, transforms: Matrix) -> tuple[Encoded, tree.Gradient]:
        """The rows as z, with their Jacobian, and the log-likelihood of z."""
        encoded, log_prior = self.encoder.at(transforms), mixture.indicators.log_prior()
        return encoded, tree.log_likelihood(mixture.pool, log_prior, encoded.rows, self.threads)
