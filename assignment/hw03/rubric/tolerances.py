"""How close a result has to be. The handout's two cost targets are in assignment.toml."""

# What the functions return

# Correct ways to fit, such as pinv and lstsq, round differently. They differ by more when the
# features are few, far from zero or tiny.
FIT = 1e-6
ILL_CONDITIONED_FIT = 1e-5
NORMALIZE = 1e-6
# Two runs of SGD whose weights are this close took the same steps.
SGD_WEIGHTS = 1e-7

# What the program prints

# A number is compared at the precision that it was printed with, give or take this much. On the
# sea-ice data, pinv and lstsq differ by 8e-7.
PRINTED_NUMBER = 1e-6
# However few digits a weight is printed with, it must be within this margin or this percentage.
PRINTED_WEIGHT_MARGIN = 0.05
PRINTED_WEIGHT_PERCENT = 1
# A cost with four decimals or more pins down the run of SGD that it came from.
PRECISE_COST_ROUNDING = 1e-4
# No weights cost less than the analytic ones, so a cost that is lower by this much is impossible.
COST_BELOW_MINIMUM = 1e-3
# When a cost is checked against printed weights, those count as having at least two decimals.
WEIGHT_ROUNDING = 0.005

# Slips in preparing the housing data

# An analytic cost within this fraction of the right one may come from a known slip.
SLIPPED_COST = 0.01
# A student's normalize is nearly right if its values are this close, as they are with ddof=1.
SLIPPED_NORMALIZE = 1e-3

# The plot

# A plotted cost may differ from the real one by this fraction.
PLOTTED_COST = 1e-4
# The curve may end this many epochs away from the printed count.
PLOTTED_EPOCHS = 2
