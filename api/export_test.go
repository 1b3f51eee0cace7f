package api

// DescribeAPI lets the external tests check answers without asking a node first.
var DescribeAPI = describeAPI

// Routes lists all that the router serves, as "METHOD path".
func Routes() (list []string) {
	for _, route := range new(Server).newRouter().Routes() {
		list = append(list, route.Method+" "+route.Path)
	}
	return list
}
