package shape

import (
	"slices"

	"github.com/quarry/quarry/internal/table"
)

// draftTable is a table being settled. One that is published has its name already.
type draftTable struct {
	name   string
	origin string
	parent *draftTable
	label  label
	seen   position
	scope  scope
	rows   int64
}

// scope is a list of columns being settled: a table's, or those inside a nested column.
type scope struct {
	columns  []*draftColumn
	byOrigin map[string]*draftColumn
}

// draftColumn is a column being settled. Its Fields are in inner.
type draftColumn struct {
	table.Column
	published bool
	label     label
	seen      position
	inner     scope
	filled    int64
}

func publishedScope(columns []table.Column) scope {
	var s scope
	for _, column := range columns {
		draft := s.column(column.Origin, label{}, position{})
		draft.Column, draft.published, draft.inner = column, true, publishedScope(column.Fields)
	}
	return s
}

// column returns the column with the origin, making it if need be.
func (s *scope) column(origin string, name label, seen position) *draftColumn {
	if column := s.byOrigin[origin]; column != nil {
		return column
	}
	if s.byOrigin == nil {
		s.byOrigin = map[string]*draftColumn{}
	}
	column := &draftColumn{Column: table.Column{Origin: origin, Path: []string{}}, label: name, seen: seen}
	if !IsAdded(origin) {
		column.Path = pathOf(origin)
	}
	s.columns, s.byOrigin[origin] = append(s.columns, column), column
	return column
}

// added returns a column of Quarry's own. Those stand first, in the order they are asked for.
func (s *scope) added(name string) *draftColumn {
	return s.column(name, label{text: name, own: true}, position{Document: -1})
}

func (s *scope) addKey(name string, kind table.Kind, rows int64) {
	column := s.added(name)
	column.Kind, column.Required, column.filled = kind, true, rows
}

func (s *scope) size() int {
	size := len(s.columns)
	for _, column := range s.columns {
		size += column.inner.size()
	}
	return size
}

// finish orders and names the columns, keeping clear of the reserved names.
func (s *scope) finish(rules table.Rules, reserved ...string) []table.Column {
	firstNew := slices.IndexFunc(s.columns, func(column *draftColumn) bool { return !column.published })
	if firstNew < 0 {
		firstNew = len(s.columns)
	}
	fresh := s.columns[firstNew:]
	slices.SortStableFunc(fresh, func(a, b *draftColumn) int { return a.seen.compare(b.seen) })

	names := newNamespace(rules.MaxColumnName)
	for _, column := range s.columns[:firstNew] {
		names.take(column.Name)
	}
	for _, name := range reserved {
		names.take(name)
	}
	claims := make([]claim, len(fresh))
	for i, column := range fresh {
		claims[i] = column.label.claim(column.Origin, func(name string) string { return cleanColumnName(name, rules) })
	}
	for i, name := range names.grant(claims) {
		fresh[i].Name = name
	}

	columns := slices.Grow([]table.Column(nil), len(s.columns))
	for _, column := range s.columns {
		column.Fields = column.inner.finish(rules)
		columns = append(columns, column.Column)
	}
	return columns
}
