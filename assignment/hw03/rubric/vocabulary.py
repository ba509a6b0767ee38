"""The words that a student's output may use, as regular expressions for lower-case text."""

_ROUNDS = r"step|pass|rounds?|sweeps?|cycles?|loops?|repetitions?|itr"
_EPOCHS = (
    r"(?:number |num |no |n )?(?:of )?(?:sgd )?"
    rf"(?:epochs?|iterations?|iters?|passes|steps|(?!step size)(?:{_ROUNDS}))"
)

# A label says what a number is. An earlier label takes its words first, so "max epochs" is tmax
# and is not also a count of epochs.
LABELS = {
    "tmax": rf"t ?max|max t|(?:max|maximum|up to|at most|limit|cap)(?: on| allowed)?(?: {_EPOCHS})?"
    rf"|{_EPOCHS} (?:limit|cap|max|maximum|allowed|budget)",
    "alpha": r"alpha|α|learning rate|learn rate|lr|step size|stepsize|eta|η|rate",
    "eps": r"eps|epsilon|ε|tol|tolerance|threshold",
    "epochs": r"epochs?|passes",
    "iterations": r"iterations?|iters?|steps|t",
    # These words can count epochs too, but unlike "iterations" they never stand for tmax.
    "rounds": rf"{_ROUNDS}|(?:converged|stopped) (?:after|at)$",
    "cost": r"j w(?: hat)?|costs?|j|loss|objective|error|sse",
    "weights": r"weights?|w|ŵ|coefs?|coeffs?|coefficients?|theta|θ|beta|β|parameters|params"
    r"|intercept|bias|slope|solution|model|fit|line|y|ŷ|feature|features",
}

# A topic says which method a cost or a set of weights comes from. Output is about the analytic
# solution until it mentions SGD.
TOPICS = {
    "analytic": r"analytic\w*|closed form|normal equations?|exact|ols|least squares"
    r"|pseudo ?inverse|pinv|baseline",
    "sgd": r"sgd|stochastic|gradient|gd|iterative|alpha|α|learning rate|epochs?",
}
