package deploy

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// manifest has the fields, of any of the chart's kinds, that decide what runs.
type manifest struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		ClusterIP       string `yaml:"clusterIP"`
		PublishNotReady bool   `yaml:"publishNotReadyAddresses"`
		Replicas        int
		ServiceName     string `yaml:"serviceName"`
		Management      string `yaml:"podManagementPolicy"`
		Template        struct{ Spec podSpec }
	}
}

type podSpec struct {
	Containers []struct {
		Args []string
		Env  []struct {
			Name string
			From struct {
				Field struct {
					Path string `yaml:"fieldPath"`
				} `yaml:"fieldRef"`
			} `yaml:"valueFrom"`
		}
		Mounts []struct {
			Name string
			Path string `yaml:"mountPath"`
		} `yaml:"volumeMounts"`
		Startup   probe `yaml:"startupProbe"`
		Liveness  probe `yaml:"livenessProbe"`
		Readiness probe `yaml:"readinessProbe"`
	}
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string } `yaml:"configMap"`
		Secret    struct {
			Name string `yaml:"secretName"`
		}
	}
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

// render returns the chart's objects by "Kind/name", with secrets decoded.
func render(t *testing.T, args ...string) map[string]manifest {
	decoder := yaml.NewDecoder(strings.NewReader(output(t, helm(t, append([]string{"template", "shop", chart, "--namespace=locks"}, args...)...))))
	objects := map[string]manifest{}
	for {
		var object manifest
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		testenv.Check(t, err)
		for key, value := range object.Data {
			if object.Kind == "Secret" {
				plain, err := base64.StdEncoding.DecodeString(value)
				testenv.Check(t, err)
				object.Data[key] = string(plain)
			}
		}
		objects[object.Kind+"/"+object.Metadata.Name] = object
	}
}

// pods does what the controller, the kubelet and DNS would do with set.
func pods(objects map[string]manifest, set manifest) []*container {
	spec, files := set.Spec.Template.Spec, map[string]string{}
	for _, volume := range spec.Volumes {
		source := objects["ConfigMap/"+volume.ConfigMap.Name]
		if volume.Secret.Name != "" {
			source = objects["Secret/"+volume.Secret.Name]
		}
		for _, mount := range spec.Containers[0].Mounts {
			for key, content := range source.Data {
				if mount.Name == volume.Name {
					files[path.Join(mount.Path, key)] = content
				}
			}
		}
	}
	var all []*container
	for i := range max(1, set.Spec.Replicas) { // a Job has one pod
		name := fmt.Sprintf("%s-%d", set.Metadata.Name, i)
		pod := &container{host: name + "." + set.Spec.ServiceName + ".locks.svc", files: files}
		fields := map[string]string{"metadata.name": name, "status.podIP": "127.0.0.1"}
		for _, arg := range spec.Containers[0].Args {
			for _, variable := range spec.Containers[0].Env {
				arg = strings.ReplaceAll(arg, "$("+variable.Name+")", fields[variable.From.Field.Path])
			}
			pod.args = append(pod.args, arg)
		}
		all = append(all, pod)
	}
	return all
}

func TestPodsCanFindEachOtherBeforeTheyAreReady(t *testing.T) {
	objects := render(t)
	set := objects["StatefulSet/shop-lockd"].Spec
	if peers := objects["Service/"+set.ServiceName].Spec; set.Management != "Parallel" || peers.ClusterIP != "None" || !peers.PublishNotReady {
		t.Errorf("pods start in the order %q, behind the service %+v", set.Management, peers)
	}
}

func TestTheChartsPodsFormAClusterAndPassTheirProbes(t *testing.T) {
	t.Parallel()
	for scheme, values := range map[string][]string{"http": nil, "https": {"--set=tlsSecret=cert,config.stuck-after=2m"}} {
		t.Run(scheme, func(t *testing.T) {
			objects, dir := render(t, values...), t.TempDir()
			output(t, tool(t, "openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=lockd", "-keyout", dir+"/key", "-out", dir+"/crt"))
			objects["Secret/cert"] = manifest{Data: map[string]string{"tls.crt": read(t, dir+"/crt"), "tls.key": read(t, dir+"/key")}}
			set := objects["StatefulSet/shop-lockd"]
			all := pods(objects, set)
			startContainers(t, all)
			checkCluster(t, all, scheme, objects["Secret/shop-lockd"].Data["app-token"])
			c := set.Spec.Template.Spec.Containers[0]
			for _, p := range []probe{c.Startup, c.Liveness, c.Readiness} {
				awaitOK(t, strings.ToLower(p.Get.Scheme)+"://"+all[0].http+p.Get.Path, "")
			}
		})
	}
}
