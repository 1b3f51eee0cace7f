package deploy

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

func needLinuxRoot(t *testing.T) {
	t.Helper()
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		testenv.Need(t, errors.New("this needs root on Linux"))
	}
}

// The build stage needs a registry and a container, so a directory with the
// same files stands in for it.
func TestPodmanBuildsTheFinalStageOfTheImage(t *testing.T) {
	t.Parallel()
	needLinuxRoot(t)
	dir, err := os.MkdirTemp("", "lockd") // t.TempDir is too long a path for podman
	testenv.Check(t, err)
	defer os.RemoveAll(dir)
	podman := func(args ...string) *exec.Cmd {
		own := []string{"--root=" + dir + "/root", "--runroot=" + dir + "/run", "--tmpdir=" + dir + "/tmp", "--storage-driver=vfs", "--events-backend=none"}
		return tool(t, "podman", append(own, args...)...)
	}
	stage := filepath.Join(dir, "stage")
	write(t, stage, "out/lockd", "the program")
	write(t, stage, "out/ca-certificates.crt", "the authorities")
	testenv.Check(t, os.Mkdir(filepath.Join(stage, "out/data"), 0o755))
	dockerfile := read(t, "Dockerfile")
	final := write(t, dir, "Dockerfile", dockerfile[strings.LastIndex(dockerfile, "\nFROM "):])
	output(t, podman("build", "--pull=never", "--build-context=build="+stage, "--file="+final, "--tag=lockd", stage))

	var config struct {
		User            string
		Entrypoint, Cmd []string
	}
	testenv.Check(t, json.Unmarshal([]byte(output(t, podman("image", "inspect", "--format={{json .Config}}", "lockd"))), &config))
	if config.User != "65532:65532" || !slices.Equal(append(config.Entrypoint, config.Cmd...), []string{"lockd", "serve"}) {
		t.Errorf("the image has %+v", config)
	}
	root := strings.TrimSpace(output(t, podman("image", "mount", "lockd")))
	defer output(t, podman("image", "unmount", "lockd"))
	if owner := output(t, tool(t, "stat", "--format=%u:%g", root+"/var/lib/lockd")); strings.TrimSpace(owner) != config.User {
		t.Errorf("the volume belongs to %s", owner)
	}
	if read(t, root+"/usr/local/bin/lockd") != "the program" {
		t.Error("the entry point is not the program")
	}
}

func TestTheBuildContextHasEveryPackageOfTheBinary(t *testing.T) {
	const module = "github.com/lockd/lockd/"
	allowed := strings.Fields(read(t, "../.dockerignore"))
	for imported := range strings.FieldsSeq(output(t, tool(t, "go", "list", "-deps", "../cmd/lockd"))) {
		if path, ours := strings.CutPrefix(imported, module); ours {
			if top, _, _ := strings.Cut(path, "/"); !slices.Contains(allowed, "!"+top) {
				t.Errorf(".dockerignore leaves out %s", path)
			}
		}
	}
}
