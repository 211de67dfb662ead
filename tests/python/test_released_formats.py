"""Files that Kiln 0.1 wrote on sim:gfx942 load without loss."""

from pathlib import Path

import kiln
import torch

DIRECTORY = Path(__file__).parents[1] / "data" / "0.1"


def test_every_tuned_entry_is_selected(cli):
    entries = [line.split(" | ") for line in (DIRECTORY / "tuned.txt").read_text().splitlines() if " | " in line]
    assert entries
    for target, problem, config, *_ in entries:
        record = cli.run_json_record("explain --target", target, problem, "--tuned", DIRECTORY / "tuned.txt")
        assert (record["origin"], record["config"]) == ("tuned", config)


def test_pickled_packed_operands_reproduce_stored_results():
    with torch.serialization.safe_globals([kiln.Packed]):
        cases = torch.load(DIRECTORY / "packed.pt")
    assert cases
    for case in cases:
        torch.testing.assert_close(kiln.gemm(**case["arguments"]), case["expected"])
