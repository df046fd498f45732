//! Where the table is, and who may make it.

use super::*;

fn schemas_with_the_table(room: &Room) -> String {
    let sql = "SELECT schemaname FROM pg_tables WHERE tablename = 'lead_exec_leases' ORDER BY 1";
    room.server.sql(sql)
}

fn in_schema(room: &Room, login: &str, schema: &str) -> String {
    format!("{}?lease_schema={schema}", url_at(login, room.server.port))
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn racers_make_the_schema_on_first_use() {
    let room = private_room();
    let racers = ["ops", "OPS", "Ops", "%22ops%22", "ops", "ops"].map(|schema| {
        let options = format!("-q --ttl 60 -e {}", in_schema(&room, "admin", schema));
        room.job("a", &options, "work 2").start()
    });
    for racer in racers {
        racer.end().exits(0).silently();
    }
    assert_eq!(room.history().len(), 6);
    assert_eq!(schemas_with_the_table(&room), "ops");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn an_odd_name_stays_a_name() {
    let room = private_room();
    let url = in_schema(&room, "admin", "a%22;%20'b'%3F1%20{now}%20lead_exec_leases");
    run_at(&room, &url).run().exits(0).silently();
    assert_eq!(
        schemas_with_the_table(&room),
        "a\"; 'b'?1 {now} lead_exec_leases"
    );
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn a_leader_in_the_default_table_keeps_lease_schema_out() {
    let room = private_room();
    let leader = room.leader("", "work");
    let url = in_schema(&room, "admin", "ops");
    run_at(&room, &url)
        .run()
        .refuses(69, "has a leader in the default table");
    run_at(&room, &url)
        .env("LEAD_EXEC_ROOM", "other")
        .run()
        .exits(0);
    let same_table = in_schema(&room, "admin", "public");
    room.run(&format!("-n -e {same_table} -- true")).exits(75);
    leader.terminate();
    run_at(&room, &url).run().exits(0).silently();
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn status_fails_for_a_role_that_could_not_make_the_table() {
    let room = private_room();
    room.server.sql("CREATE ROLE app LOGIN PASSWORD 'p'");
    let status = |url: &str| room.run(&format!("status -e {url}"));
    let plain = url_at("app:p", room.server.port);
    let own = in_schema(&room, "app:p", "ops");
    status(&plain).refuses(77, "CREATE on the first schema in its search_path");
    status(&own).refuses(77, "CREATE on the database");
    room.server
        .sql("CREATE SCHEMA ops; GRANT USAGE ON SCHEMA ops TO app");
    status(&own).refuses(77, "CREATE on the schema \"ops\"");
    room.server.sql("GRANT CREATE ON SCHEMA ops TO app");
    status(&own).exits(1).silently();
    run_at(&room, &own).run().exits(0).silently();

    let in_public = in_schema(&room, "admin", "public");
    run_at(&room, &in_public).run().exits(0);
    run_at(&room, &own)
        .run()
        .exits(0)
        .says("cannot read the default table");
}

#[test]
#[ignore = "needs tests/with-servers.sh"]
fn roles_with_different_search_paths_share_one_table() {
    let room = private_room();
    room.server.sql(
        "CREATE ROLE web LOGIN PASSWORD 'p'; CREATE SCHEMA web AUTHORIZATION web; \
         CREATE ROLE batch LOGIN PASSWORD 'p'; CREATE SCHEMA batch AUTHORIZATION batch",
    );
    let [web, batch] = ["web:p", "batch:p"].map(|login| url_at(login, room.server.port));
    let _leader = room.leader(&format!("-e {web}"), "work");
    room.run("-n -- echo ran").exits(75);
    let as_batch = || room.run(&format!("-n -e {batch} -- echo ran"));
    as_batch().refuses(77, "grant it USAGE on that schema");
    room.server.sql(
        "GRANT USAGE ON SCHEMA web TO batch; \
         GRANT SELECT, INSERT, UPDATE ON web.lead_exec_leases TO batch",
    );
    as_batch().exits(75);
    assert_eq!(schemas_with_the_table(&room), "web");

    room.server
        .sql("CREATE SCHEMA other; CREATE TABLE other.lead_exec_leases ()");
    as_batch().refuses(69, "?lease_schema=");
}
