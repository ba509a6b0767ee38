def degree(edges, node):
    # BEGIN SOLUTION
    return len(edges[node])
    # END SOLUTION
