package lab

import "time"

const (
	heartbeat    = "heartbeat"
	beatInterval = 100 * time.Millisecond
)

// heartbeatSender is process 0. It beats until it crashes.
type heartbeatSender struct{ port }

func (h heartbeatSender) receive(int, message) {}

func (h heartbeatSender) beat() {
	h.send(1, message{kind: heartbeat})
	h.after(beatInterval, h.beat)
}

// monitor is process 1. It suspects process 0 when a beat is not followed by
// another within the time-out.
type monitor struct {
	port
	timeout time.Duration
	beats   int
	suspect func()
}

func (m *monitor) receive(int, message) {
	m.beats++
	last := m.beats
	m.after(m.timeout, func() {
		if m.beats == last {
			m.note("suspects p0")
			m.suspect()
		}
	})
}

// Detection is how one time-out fares under one kind of delay.
type Detection struct {
	DelayMs   int64 `json:"typical_delay_ms"`
	TimeoutMs int64 `json:"timeout_ms"`
	// DetectMs is the mean time from a crash to the suspicion that lasts.
	DetectMs        float64 `json:"detect_ms"`
	Beats           int     `json:"beats"`
	FalseSuspicions int     `json:"false_suspicions"`
}

const (
	crashRuns   = 100
	beatsPerRun = 100
)

func measureDetections(s setting) (rows []Detection) {
	for _, delay := range []time.Duration{1, 10, 50} {
		for _, timeout := range []time.Duration{150, 400, 1000} {
			rows = append(rows, measureDetection(s, delay*time.Millisecond, timeout*time.Millisecond))
		}
	}
	return rows
}

func measureDetection(s setting, delay, timeout time.Duration) Detection {
	d := Detection{DelayMs: delay.Milliseconds(), TimeoutMs: timeout.Milliseconds(), Beats: crashRuns * beatsPerRun}
	var total time.Duration
	for i := range crashRuns {
		mistakes, detect := watchOneCrash(s.run(i), delay, timeout, beatsPerRun)
		d.FalseSuspicions += mistakes
		total += detect
	}
	d.DetectMs = mean(int(total/time.Microsecond), crashRuns*1000)
	return d
}

// watchOneCrash crashes the sender at some time after its last beat.
func watchOneCrash(s setting, delay, timeout time.Duration, beats int) (mistakes int, detect time.Duration) {
	var net *network
	var suspected time.Duration
	net = newNetwork(s, 2, func(p port) process {
		if p.id == 0 {
			return heartbeatSender{p}
		}
		return &monitor{port: p, timeout: timeout, suspect: func() {
			suspected = net.Now()
			mistakes += count(!net.crashed[0])
		}}
	})
	net.delay = func() time.Duration { return net.Skewed(delay) }
	net.processes[0].(heartbeatSender).beat()
	net.Run(time.Duration(beats)*beatInterval - net.Between(1, beatInterval))
	crash := net.Now()
	net.crash(0)
	net.Run(time.Minute)
	return mistakes, suspected - crash
}
