"""The terms of the model ``y[t] = P (A s[t] + l[t] + o[t])``. No fitting is done here."""
