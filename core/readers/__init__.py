"""Discovery and parsing of each agent's history format.

Each agent has one subpackage, and no code outside it depends on the agent's format. `registry`
lists the agents, `agent` and `base` define the two classes that a subpackage implements.
"""
