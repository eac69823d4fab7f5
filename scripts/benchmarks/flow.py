"""Print a neural spline flow's held-out nats a row, given a table and the processor seconds to train for.

It needs only pandas, torch and zuko, so it may run in an environment of its own. The flow is untuned: on
asinh of the columns, it has 5 transforms, 8 bins and two hidden layers of 128.
"""

import math
import sys
from copy import deepcopy
from time import process_time

import pandas as pd
import torch
import zuko

_RATE, _BATCH = 3e-3, 256


def log_density(flow: zuko.flows.NSF, rows: torch.Tensor) -> torch.Tensor:
    """The rows' mean, with the Jacobian of asinh."""
    return (flow().log_prob(rows.asinh()) - rows.square().log1p().sum(dim=1) / 2).mean()


def trained(rows: torch.Tensor, seconds: float) -> zuko.flows.NSF:
    """By Adam with cosine decay, at the epoch that is best on a tenth of the rows."""
    rows, n_held_out = rows[torch.randperm(len(rows))], len(rows) // 10
    held_out, training = rows[:n_held_out], rows[n_held_out:]
    flow = zuko.flows.NSF(rows.shape[1], transforms=5, bins=8, hidden_features=(128, 128))
    adam, best, best_score = torch.optim.Adam(flow.parameters()), flow, -math.inf
    began = process_time()
    while process_time() - began < seconds:
        for batch in training[torch.randperm(len(training))].split(_BATCH):
            if (done := (process_time() - began) / seconds) >= 1:
                break
            adam.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * done)) / 2
            adam.zero_grad()
            (-log_density(flow, batch)).backward()
            adam.step()
        with torch.no_grad():
            if (score := float(log_density(flow, held_out))) > best_score:
                best, best_score = deepcopy(flow), score
    return best


def main(path: str, seconds: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    table = pd.read_csv(path)
    is_test = torch.tensor(table.pop("test").to_numpy() == 1)
    rows = torch.tensor(table.to_numpy(), dtype=torch.float32)
    flow = trained(rows[~is_test], float(seconds))
    with torch.no_grad():
        print(float(log_density(flow, rows[is_test])))


if __name__ == "__main__":
    main(*sys.argv[1:])
