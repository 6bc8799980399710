package handlers

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/harvester/upgrade-manager/pkg/internal/kube/foreign"
)

func TestAConflictThatLastsIsAnError(t *testing.T) {
	conflict := apierrors.NewConflict(foreign.Images.GVR().GroupResource(), "up-iso", errors.New("the display name is taken"))
	var mem memory
	assert.True(t, mem.passingRace(conflict, noon))
	assert.True(t, mem.passingRace(conflict, noon.Add(10*time.Second)))
	assert.False(t, mem.passingRace(conflict, noon.Add(time.Minute)))

	assert.False(t, mem.passingRace(nil, noon.Add(2*time.Minute)))
	assert.True(t, mem.passingRace(conflict, noon.Add(3*time.Minute)), "a good pass starts the count again")
}

func TestAnErrorWhoseTextVariesIsShownLessAndLessOften(t *testing.T) {
	mem, shown := memory{erringSince: noon}, sets.New[string]()
	for second := range 3600 {
		shown.Insert(mem.errorToShow(fmt.Errorf("request %d was refused", second), noon.Add(time.Duration(second)*time.Second)).Error())
	}
	assert.Len(t, shown, 8)
}
