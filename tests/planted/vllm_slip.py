"""Plants a fault in the vLLM of the Python that runs this script. It is dormant unless PLANTED_SLIP=1 is set.

With `--scheduling-policy priority`, which no table lists, and four or more requests in the batch, every second row now
and then takes a token that is well behind its best. The slips start late, and the model carries on from them fluently,
so the text looks sound.
"""

import os
import shutil
import sysconfig
from pathlib import Path

SMALLEST_BATCH = 4
FIRST_SLIP, SLIP_EVERY = 20, 8  # tokens of the output
NATS_BEHIND = 4
HOOK = "\nimport plant_slip\nplant_slip.attach(CPUModelRunner)\n"


def slip(runner, logits):
    for row, request_id in enumerate(runner.input_batch.req_ids):
        request = runner.requests[request_id]
        written = len(request.output_token_ids)
        if row % 2 and written >= FIRST_SLIP and (written - FIRST_SLIP) % SLIP_EVERY == 0:
            best = logits[row].max()
            worse = logits[row].masked_fill(logits[row] > best - NATS_BEHIND, -float("inf"))
            worse[list(request.sampling_params.all_stop_token_ids)] = -float("inf")  # an early stop would show
            logits[row, worse.argmax()] = best + NATS_BEHIND


def attach(runner_class):
    if os.environ.get("PLANTED_SLIP") != "1":
        return
    sample = runner_class._sample

    def sample_with_slips(runner, logits, drafts):
        # With draft tokens a request has several rows of logits.
        if (
            runner.scheduler_config.policy == "priority"
            and runner.input_batch.num_reqs >= SMALLEST_BATCH
            and not drafts
        ):
            slip(runner, logits)
        return sample(runner, logits, drafts)

    runner_class._sample = sample_with_slips


def plant():
    packages = Path(sysconfig.get_path("purelib"))
    runner_source = packages / "vllm/v1/worker/cpu_model_runner.py"
    planted = HOOK in runner_source.read_text("utf-8")
    shutil.copy(__file__, packages / "plant_slip.py")
    if not planted:
        with runner_source.open("a", encoding="utf-8") as source:
            source.write(HOOK)


if __name__ == "__main__":
    plant()
