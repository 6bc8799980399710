# The default of 2 s is too short for an emulated processor.
timeout: 120
