"""Signals as arrays. Nothing here knows MNE; start reading at `pipeline`.

Each folder imports only from the other files beside this one, and from the rows above it:

    model     the model's terms, as data classes
    scan      what the values alone show: NaN, holds, rails, counters, clocks
    solve     the conditional mean and its variance
    robust    the outlier loop around that solve
    learn     fitting the model to a sample
    faults    the search for faulty electrodes, and what they still measure
    dead      fixed sums for channels that the model lacks
    lowrank   the n-rank, Tucker-NCG and TT-WOPT
    pipeline  one repair, from top to bottom
    online    the Kalman filter
"""
