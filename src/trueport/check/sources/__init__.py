"""Where problems come from. This is the table of sources: what a `Task` may name.

A source is a function `(task, worker) -> Done` that runs in a worker. It finds a kernel, a
reference and real arguments for `task.item`, and hands `make_problem` of them to `worker.examine`.
Sources are named and not imported, because the main process has no torch.
"""

CASE = f"{__name__}.case.source:examine"  # a Case, as its operator or its executor
CASE_TO_SAVE = f"{__name__}.saved.saver:save"  # a Case, whose reference's answers are saved
SAVED_CASE = f"{__name__}.saved.loader:examine"  # a Case, against those answers
SAMPLE = f"{__name__}.sweep.source:examine"  # a Sample of a sweep
LIVE_CALL = f"{__name__}.calls.source:examine"  # an OperatorCall of a program, and its device
EXAMPLE = f"{__name__}.example:examine"  # two functions and their arguments, as a test has them
NAMED_EXAMPLE = f"{__name__}.explored:examine_named"  # the SPEC of a function that makes arguments
HELD_EXAMPLE = f"{__name__}.explored:examine_held"  # the same as live objects, by a `Held`
ANSWER = f"{__name__}.generated.source:examine"  # a Submission, which gets a Judgement
MODEL = f"{__name__}.model.source:examine"  # whether the model of the settings is to train

# These only hand something back, for a sweep.
SCOPE = f"{__name__}.sweep.source:list_scope"
SAMPLES_OF = f"{__name__}.sweep.source:collect_samples"  # an Origin
CASE_OF = f"{__name__}.sweep.source:as_case"  # a Sample
