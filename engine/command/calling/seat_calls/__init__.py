"""The code that runs on either side of a call. A copy of this folder is given to each side.

It runs in the user's Python, so it imports only the standard library, and works on Python 3.8.

    in the scorer        stand_in (a module), launcher ($SEAT_CANDIDATE), __main__, reading, and their link
    in the sandbox       starter, which starts each program, and worker, which holds the real modules
    on both sides        wire and passing

The scorer's side trusts nothing that it receives: the candidate controls every process in its sandbox.
"""
