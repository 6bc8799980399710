package window

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/harvester/upgrade-manager/pkg/apis/management.harvesterhci.io/v1beta1"
)

type spec = v1beta1.MaintenanceWindow

func TestOpenAndNextOpen(t *testing.T) {
	saturdayNight := spec{Days: []string{"sat"}, Start: "22:00", End: "04:00"}
	// In 2027 Berlin skips 02:00 to 03:00 on Sunday 28 March, and repeats it on Sunday 31 October.
	berlin := func(start, end string) spec {
		return spec{Days: []string{"Sunday"}, Start: start, End: end, TimeZone: "Europe/Berlin"}
	}
	for name, c := range map[string]struct {
		window spec
		// opens is empty when the window is open.
		at, opens string
	}{
		"at the start":                    {saturdayNight, "2027-01-02T22:00:00Z", ""},
		"a second before the start":       {saturdayNight, "2027-01-02T21:59:59Z", "2027-01-02T22:00:00Z"},
		"after midnight":                  {saturdayNight, "2027-01-03T03:59:59Z", ""},
		"at the end":                      {saturdayNight, "2027-01-03T04:00:00Z", "2027-01-09T22:00:00Z"},
		"the morning of the opening day":  {saturdayNight, "2027-01-02T01:00:00Z", "2027-01-02T22:00:00Z"},
		"every day":                       {spec{Start: "9:00", End: "17:00"}, "2027-01-04T17:00:00Z", "2027-01-05T09:00:00Z"},
		"until 24:00":                     {spec{Days: []string{"Mon"}, Start: "00:00", End: "24:00"}, "2027-01-04T23:59:00Z", ""},
		"past 24:00":                      {spec{Days: []string{"Mon"}, Start: "00:00", End: "24:00"}, "2027-01-05T00:00:00Z", "2027-01-11T00:00:00Z"},
		"a day that differs from UTC's":   {spec{Days: []string{"Mon"}, Start: "01:00", End: "02:00", TimeZone: "Asia/Taipei"}, "2027-01-03T17:30:00Z", ""},
		"start in the skipped hour":       {berlin("02:30", "05:00"), "2027-03-28T00:00:00Z", "2027-03-28T03:00:00+02:00"},
		"wholly in the skipped hour":      {berlin("02:00", "02:30"), "2027-03-28T00:00:00Z", "2027-04-04T02:00:00+02:00"},
		"between the two repeated halves": {berlin("02:00", "02:30"), "2027-10-31T00:45:00Z", "2027-10-31T02:00:00+01:00"},
		"the long night ends by the wall": {berlin("01:00", "04:00"), "2027-10-31T02:59:00Z", ""},
	} {
		t.Run(name, func(t *testing.T) {
			window, err := Parse(c.window)
			require.NoError(t, err)
			at, err := time.Parse(time.RFC3339, c.at)
			require.NoError(t, err)
			require.Equal(t, c.opens == "", window.Open(at))
			if c.opens != "" {
				assert.Equal(t, c.opens, window.NextOpen(at).Format(time.RFC3339))
			}
		})
	}
}

func TestParseNamesTheFieldAtFault(t *testing.T) {
	for field, bad := range map[string]spec{
		"window.start":                {Start: "25:00", End: "04:00"},
		"window.end":                  {Start: "22:00", End: "4pm"},
		"window.days":                 {Start: "22:00", End: "04:00", Days: []string{"weekend"}},
		`window.timeZone is "Berlin"`: {Start: "22:00", End: "04:00", TimeZone: "Berlin"},
		`window.timeZone is "Local"`:  {Start: "22:00", End: "04:00", TimeZone: "Local"},
	} {
		_, err := Parse(bad)
		assert.ErrorContains(t, err, field)
	}
}
