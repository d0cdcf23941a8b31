"""What every layer uses: arrays, parameters, the run log, wording and the machine."""
