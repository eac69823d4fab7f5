from dataclasses import replace

from fmog_cli.spec.candidate import Candidate
from fmog_cli.spec.record import Search
from fmog_cli.uncertainty.refit import chosen_candidates
from tests import fits


def test_a_refit_is_of_the_model_before_it_was_averaged_or_grown():
    frame = fits.draw(fits.planted(), 30)
    model = fits.fit(frame, kind="gaussian")
    plain = Candidate(indicators="shared", k=dict.fromkeys("abc", 2), margins="none")
    search = Search.model_construct(columns=("a", "b", "c"), chosen=plain.replace(pooled=5, grown=300))
    model = replace(model, record=model.record.model_copy(update={"searches": (search,)}))
    assert [candidate for _, candidate in chosen_candidates(model, fits.observed(frame))] == [plain]
