class Run:
    """Runs once, to its end, before the components after it start. An exception fails the start."""

    def run(self) -> None:
        print("ran")
