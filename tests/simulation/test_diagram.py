from tests.simulation.diagram import PAGE, with_current_diagram


def test_the_state_diagram_in_the_docs_is_current():
    page = PAGE.read_text()
    assert page == with_current_diagram(page), "run: python -m tests.simulation.diagram"
