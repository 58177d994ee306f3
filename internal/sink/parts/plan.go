package parts

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"github.com/quarry/quarry/internal/sink"
	"github.com/quarry/quarry/internal/table"
)

// Plan is what writers must know about a run. It is the sink.Staging of sinks that stage files.
type Plan struct {
	// Prefix starts the key of every staged file.
	Prefix  string                  `json:"prefix"`
	Schemas map[string]table.Schema `json:"schemas"` // by name
}

// NewPlan returns the plan for staging the changes' rows under the prefix.
func NewPlan(prefix string, changes []sink.Change) Plan {
	plan := Plan{Prefix: prefix, Schemas: map[string]table.Schema{}}
	for _, change := range changes {
		if change.Action != sink.Drop {
			plan.Schemas[change.Schema.Name] = change.Schema
		}
	}
	return plan
}

// PlanCodec reads a sink's plan once for all of a run's writers. A plan names every table, and
// each collection has a task of its own, so thousands of them would each read thousands of schemas.
type PlanCodec[P any] struct {
	mutex   sync.Mutex
	encoded sink.Staging
	plan    P
}

// Encode returns the plan as it travels. Writers in this process share the plan itself.
func (c *PlanCodec[P]) Encode(plan P) (_ sink.Staging, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.plan = plan
	c.encoded, err = json.Marshal(plan)
	return c.encoded, err
}

// Decode returns the plan, which its callers share and must not change.
func (c *PlanCodec[P]) Decode(staging sink.Staging) (plan P, err error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.encoded != nil && bytes.Equal(staging, c.encoded) {
		return c.plan, nil
	}
	if err := json.Unmarshal(staging, &plan); err != nil {
		return plan, fmt.Errorf("read the staging plan: %w", err)
	}
	c.encoded, c.plan = staging, plan
	return plan, nil
}

// Grouped is a run's parts, each list in the source's order.
type Grouped struct {
	ByTable          map[string][]sink.Part
	RejectsByDataset map[string][]sink.Part
}

// Group sorts out the parts, and refuses any that was staged under another plan.
func (p Plan) Group(parts []sink.Part) (Grouped, error) {
	grouped := Grouped{map[string][]sink.Part{}, map[string][]sink.Part{}}
	for _, part := range parts {
		if !strings.HasPrefix(part.Location, p.Prefix) {
			return Grouped{}, fmt.Errorf("%s was not staged for this commit", part.Location)
		}
		if part.Table != "" {
			grouped.ByTable[part.Table] = append(grouped.ByTable[part.Table], part)
			continue
		}
		var dataset string
		if err := json.Unmarshal(part.Detail, &dataset); err != nil {
			return Grouped{}, fmt.Errorf("%s names no dataset: %w", part.Location, err)
		}
		grouped.RejectsByDataset[dataset] = append(grouped.RejectsByDataset[dataset], part)
	}
	return grouped, nil
}
