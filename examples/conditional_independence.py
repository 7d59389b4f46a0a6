"""What conditioning and marginalising do to a graph.

python examples/conditional_independence.py [picture.png]
"""

import sys

import matplotlib.pyplot as plt
import networkx as nx

import gmrf

# A Bayesian network: each node is the weighted sum of its parents, plus noise.
network = nx.DiGraph()
network.add_weighted_edges_from(
    [
        ("cloud", "rain", 0.9),
        ("rain", "soil", 0.8),
        ("hose", "soil", 0.7),
        ("soil", "grass", 0.9),
        ("soil", "slugs", 0.6),
    ]
)
nx.set_node_attributes(network, 1.0, "var")

# Its field also joins the two causes of wet soil: once that is known, one explains the other away.
garden = gmrf.GMRF.from_networkx(network)
conditioned = garden.condition(["soil"], [2.0])
marginal = garden.marginal([name for name in garden.labels if name != "soil"])

print(garden)
print("Markov blanket of rain:", gmrf.graph.markov_blanket(garden, "rain"))
for given in ([], ["soil"]):
    separated = gmrf.graph.independent(garden, "grass", "slugs", given)
    print(f"Are grass and slugs independent given {given}? {separated}")
for name, g in {"before": garden, "after": conditioned}.items():
    (a, b), (_, c) = g.cov(at=["rain", "hose"])
    print(f"Correlation of rain and hose {name} seeing the soil: {b / (a * c) ** 0.5:z.2f}")

places = {
    "cloud": (-1.7, 0),
    "rain": (-0.8, 0.8),
    "hose": (0.8, 0.8),
    "soil": (0, 0),
    "grass": (-0.8, -0.8),
    "slugs": (0.8, -0.8),
}
panels = {
    "The blanket of rain": (garden, "rain"),
    "Conditioning on soil cuts edges": (conditioned, None),
    "Marginalising soil adds edges": (marginal, None),
}
figure, axes = plt.subplots(2, 3, figsize=(12.5, 6.4), layout="constrained")
figure.get_layout_engine().set(wspace=0.08)
for (title, (g, chosen)), (top, bottom) in zip(panels.items(), axes.T, strict=True):
    gmrf.plot.graph(g, top, pos=places, blanket=chosen, vmax=0.6, colorbar=g is marginal)
    top.set(title=title, xlim=(-2.1, 1.2), ylim=(-1.4, 1.4))
    gmrf.plot.sparsity(g, bottom)

if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=80)
else:
    plt.show()
