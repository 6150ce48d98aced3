"""Two kernels for the cases of gather_rows.yaml."""


def sound(table, rows, scale):
    return table.index_select(0, rows) * scale


def faulty(table, rows, scale):
    """Scales whole blocks of 32 columns, and forgets the rest."""
    result, whole = table.index_select(0, rows), table.shape[1] // 32 * 32
    result[:, :whole] *= scale[:whole]
    return result
