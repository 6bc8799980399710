package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/testing/testenv"
)

// Alerts link to these headings.
func TestTroubleshootingHasEachBlockerReason(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "troubleshooting.md"))
	require.NoError(t, err)
	var headings []string
	for _, match := range regexp.MustCompile(`(?m)^### (\w+)$`).FindAllSubmatch(page, -1) {
		headings = append(headings, string(match[1]))
	}

	reasons := sets.New("Stalled", "Failed")
	require.NoError(t, filepath.WalkDir(filepath.Join(testenv.Root(t), "pkg"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			reasons.Insert(blockerReasons(file)...)
		}
		return err
	}))
	assert.ElementsMatch(t, sets.List(reasons), headings)
}

// blockerReasons knows the ways in which the source names one: in a Blocker or an awaited, in an
// assignment to blocker.Reason, and as an argument of a function that makes blockers.
func blockerReasons(file *ast.File) (reasons []string) {
	makers := sets.New("blocker", "findingBlockers", "nodeDown", "say")
	constants := map[string]ast.Expr{}
	var named []ast.Expr
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.ValueSpec:
			for i, value := range node.Values {
				constants[node.Names[i].Name] = value
			}
		case *ast.CompositeLit:
			if name := lastName(node.Type); name == "Blocker" || name == "awaited" {
				named = append(named, reasonFields(node)...)
			}
		case *ast.AssignStmt:
			if field, ok := node.Lhs[0].(*ast.SelectorExpr); ok && field.Sel.Name == "Reason" && lastName(field.X) == "blocker" {
				named = append(named, node.Rhs[0])
			}
		case *ast.CallExpr:
			if makers.Has(lastName(node.Fun)) {
				named = append(named, node.Args...)
			}
		}
		return true
	})
	for _, expression := range named {
		if constant, known := constants[lastName(expression)]; known {
			expression = constant
		}
		if literal, ok := expression.(*ast.BasicLit); ok && oneWord.MatchString(literal.Value) {
			reason, _ := strconv.Unquote(literal.Value)
			reasons = append(reasons, reason)
		}
	}
	return reasons
}

var oneWord = regexp.MustCompile(`^"[A-Z]\w+"$`)

func reasonFields(literal *ast.CompositeLit) (values []ast.Expr) {
	for _, element := range literal.Elts {
		switch element := element.(type) {
		case *ast.CompositeLit:
			values = append(values, reasonFields(element)...)
		case *ast.KeyValueExpr:
			if strings.EqualFold(lastName(element.Key), "reason") {
				values = append(values, element.Value)
			}
		}
	}
	return values
}

// lastName gives Blocker for v1beta1.Blocker and for a slice of them, and awaited for awaited[T].
func lastName(expression ast.Expr) string {
	switch expression := expression.(type) {
	case *ast.Ident:
		return expression.Name
	case *ast.SelectorExpr:
		return expression.Sel.Name
	case *ast.ArrayType:
		return lastName(expression.Elt)
	case *ast.IndexExpr:
		return lastName(expression.X)
	}
	return ""
}
