NAMES = ("limits", "data_file")  # For builder/pruning/, whose static rule this serves.
