package containerd

import (
	"fmt"
	"slices"
	"strings"
)

// parseTable splits ctr's rows into words. It insists on the columns that it knows, because a
// misread list of containers would make images in use look unused.
func parseTable(output string, firstColumns []string) ([][]string, error) {
	header, body, _ := strings.Cut(strings.TrimSpace(output), "\n")
	columns := strings.Fields(header)
	if len(columns) < len(firstColumns) || !slices.Equal(columns[:len(firstColumns)], firstColumns) {
		return nil, fmt.Errorf("its table begins with %q and not with %v", header, firstColumns)
	}
	var rows [][]string
	for line := range strings.Lines(body) {
		row := strings.Fields(line)
		if len(row) < len(firstColumns) {
			return nil, fmt.Errorf("its table has the short row %q", line)
		}
		rows = append(rows, row)
	}
	return rows, nil
}
