"""Random problems whose answers are worked out here, with no help from dmcmc.

A family is a function of a random generator, a folder for its files, and whether the problem is to
be too large for an exact answer.
"""

from problems_with_answers import matchings, networks, own, regressions, spins

FAMILIES = {
    family.__name__: family
    for module in (networks, spins, regressions, own, matchings)
    for family in module.FAMILIES
}
