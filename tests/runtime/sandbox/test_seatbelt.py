"""The profile's text. Only the probe, on a Mac, can show that it holds."""

from stagedoor.runtime.sandbox.seatbelt import seatbelt_command


def test_paths_stay_out_of_the_syntax_and_inner_ones_come_last():
    state, copy = (
        '/Users/a/Application Support/") (allow default)',
        '/Users/a/Application Support/") (allow default)/c',
    )
    _, _, profile, *parameters = seatbelt_command([copy, "/Users/a"], [state], [], [4000])
    assert parameters == ["-DP0=/Users/a", f"-DP1={state}", f"-DP2={copy}"]
    assert "allow default" not in profile and profile.count("(") == profile.count(")")
    verdicts = [line.split()[0] for line in profile.splitlines() if "file-write*" in line and "param" in line]
    assert verdicts == ["(allow", "(deny", "(allow"]
    assert '(remote tcp "localhost:4000")' in profile and "network*" not in profile
    assert "(allow network*" in seatbelt_command([copy], [state], [], None)[2]
