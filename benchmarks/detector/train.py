"""Train the search for faults anew, and write its weights into the package.

    python benchmarks/detector/train.py [--leave-out swings shared] [--out weights.npy]

EEGCOMPLETE_DATA names the data folder, and PyTorch must be installed. All labels are synthetic:
faults from faulty.py and brain events from sound.py are added to the recordings of sources.py.
"""

import argparse
import pickle
from collections import defaultdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from examples import make_example
from faulty import FAMILIES
from threadpoolctl import threadpool_limits

from eegcomplete.signals.faults import network

_CHANNEL, _WIDE, _WINDOW = 56, 64, 32  # the widths of the layers
_OWN_FAULTS = 0.003  # the share of negatives that may be faults of the recording's own


def shapes(n_profile, n_features):
    """Return the shapes of the weights of both networks."""
    outputs = 1 + len(network.KINDS)
    channel = {
        "channel_in": (n_profile, 96),
        "channel_mix": (96, _CHANNEL),
        "channel_out": (_CHANNEL, outputs),
    }
    channel |= {f"channel{n}": (_CHANNEL, _CHANNEL) for n in range(network.ROUNDS)}
    window = {
        "usual_in": (n_profile, _WIDE),
        "window_mix": (_WIDE, _WINDOW),
        "window_out": (_WINDOW, outputs),
    }
    window |= {f"window{n}": (_WINDOW, _WINDOW) for n in range(len(network.REACHES))}
    for layers in (channel, window):
        layers |= {f"{name}_bias": shape[1:] for name, shape in layers.items()}
    window |= {"window_in": (n_features, _WIDE), "usual_out": (_WIDE, _WIDE)}
    for n in range(network.ROUNDS):
        channel |= {
            f"channel{n}_{part}": (_CHANNEL, _CHANNEL) for part in ("all", "near", "partner", "out")
        }
    for n in range(len(network.REACHES)):
        window |= {
            f"window{n}_{part}": (_WINDOW, _WINDOW)
            for part in ("all", "near", "before", "after", "out")
        }
    return channel, window


def batches(examples, rows, rng):
    """Return batches of about that many channels, in each of which all caps have one size."""
    by_size = defaultdict(list)
    for index in rng.permutation(len(examples)):
        by_size[len(examples[index].profile)].append(examples[index])
    found = []
    for size, some in by_size.items():
        some.sort(key=lambda example: len(example.features))
        step = max(rows // size, 1)
        found += [some[first : first + step] for first in range(0, len(some), step)]
    return [found[index] for index in rng.permutation(len(found))]


def loss_of(outputs, kind, weight):
    """Return the summed cross-entropy of the decisions, and of the kinds where there is a fault."""
    import torch
    from torch.nn.functional import cross_entropy, logsigmoid

    odds, positive = outputs[..., 0], kind >= 0
    # A negative that looks plainly like a fault may be one, so its loss is bounded.
    negative = torch.log(_OWN_FAULTS + torch.sigmoid(-odds))
    decision = -(weight * torch.where(positive, logsigmoid(odds), negative)).sum()
    kinds = cross_entropy(outputs[..., 1:][positive], kind[positive].long(), reduction="none")
    return decision + 0.25 * (weight[positive] * kinds).sum()


def train(job):
    """Return the weights of the network for "channels" or for "windows"."""
    import torch

    which, passes, seed = job
    torch.set_num_threads(1)
    rng, examples = np.random.default_rng([seed, which == "windows"]), EXAMPLES
    layers = shapes(examples[0].profile.shape[1], examples[0].features.shape[2])[which == "windows"]
    weights = {
        name: torch.tensor(
            rng.normal(size=shape) * (len(shape) == 2) * 0.6 / shape[0] ** 0.5,
            dtype=torch.float32,
            requires_grad=True,
        )
        for name, shape in layers.items()
    }
    rows, rate, decay = (128, 3e-3, 0.03) if which == "windows" else (768, 3e-3, 0.1)
    optimiser = torch.optim.AdamW(
        weights.values(), rate, (0.9, 0.98), weight_decay=decay, fused=True
    )
    steps = passes * len(batches(examples, rows, rng))
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, steps, pct_start=0.05, cycle_momentum=False
    )

    def stacked(arrays, axis=0):
        return torch.from_numpy(np.stack(arrays, axis)).float()

    for number in range(passes):
        total = 0.0
        for batch in batches(examples, rows, rng):
            profile, links = stacked([e.profile for e in batch]), stacked([e.links for e in batch])
            profile += torch.from_numpy(rng.normal(0, 0.03, profile.shape))
            if which == "channels":
                outputs = network.judge_channels(weights, profile, links)
                kind, weight = (
                    stacked([e.channels.kind for e in batch]),
                    stacked([e.channels.weight for e in batch]),
                )
            else:
                # At times only a few windows are shown, as when one trial is repaired by itself.
                count = len(batch[0].features) if rng.random() < 0.95 else rng.integers(2, 12)
                features = stacked([e.features[:count] for e in batch], 1)
                outputs = network.judge_windows(weights, features, profile, links, torch)
                kind = stacked([e.windows.kind[:count] for e in batch], 1)
                weight = stacked([e.windows.weight[:count] for e in batch], 1)
            # A small cap counts for more than its channels, as each of them matters more.
            loss = loss_of(outputs, kind, weight) * (24 / profile.shape[1]) ** 0.3 / rows
            loss = loss / (64 if which == "windows" else 1)
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights.values(), 0.5)
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(
            f"{which}, pass {number + 1} of {passes}: loss {total * passes / steps:.4f}", flush=True
        )
    return {name: weight.detach().numpy() for name, weight in weights.items()}


EXAMPLES = []  # filled before the two trainings are forked, so that they share it


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--leave-out", nargs="+", choices=list(FAMILIES), default=[])
    parser.add_argument("--examples", type=int, default=44_000)
    parser.add_argument("--passes", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", type=Path, help="a file that keeps the examples for another run")
    parser.add_argument("--out", type=Path, default=Path(network.__file__).with_name("weights.npy"))
    args = parser.parse_args()
    threadpool_limits(1)
    make = partial(make_example, families=[name for name in FAMILIES if name not in args.leave_out])
    if args.cache and args.cache.exists():
        EXAMPLES.extend(pickle.loads(args.cache.read_bytes()))
    else:
        with get_context("fork").Pool(2) as pool:
            EXAMPLES.extend(pool.imap(make, ([args.seed, n] for n in range(args.examples)), 100))
        if args.cache:
            with args.cache.open("wb") as file:
                pickle.dump(EXAMPLES, file)
    jobs = ("channels", 4 * args.passes, args.seed), ("windows", args.passes, args.seed)
    with get_context("fork").Pool(2) as pool:
        weights = {name: value for part in pool.map(train, jobs) for name, value in part.items()}
    record = np.zeros((), [(name, np.float16, value.shape) for name, value in weights.items()])
    for name, value in weights.items():
        record[name] = value
    np.save(args.out, record)


if __name__ == "__main__":
    main()
